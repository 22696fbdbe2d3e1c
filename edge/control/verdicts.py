"""Writing verdicts."""

from edge.control.image import Node, Policy, Rule, Verdict
from edge.control.kernel import NONE, kernel


@kernel
def rule_on(verdict: Verdict, rule: int, limit: float, value: float) -> None:
    verdict.rule, verdict.node, verdict.limit, verdict.value = rule, NONE, limit, value


@kernel
def rule_on_node(verdict: Verdict, node: Node, index: int, side: float, sum_kw: float) -> None:
    """Gives the value as the node's meter would show it, not as a sum of variables."""
    if side > 0:
        rule_on(verdict, Rule.EXPORT_LIMIT, node.max_kw, node.max_kw + sum_kw - node.high_kw)
    else:
        rule_on(verdict, Rule.IMPORT_LIMIT, node.min_kw, node.min_kw + sum_kw - node.low_kw)
    verdict.node = index


@kernel
def clear_verdict(verdict: Verdict) -> None:
    verdict.rule, verdict.policy = Rule.NONE, Policy.CORRECT


@kernel
def copy_finding(source: Verdict, target: Verdict) -> None:
    target.rule, target.node, target.limit, target.value = (
        source.rule,
        source.node,
        source.limit,
        source.value,
    )


@kernel
def copy_verdict(source: Verdict, target: Verdict) -> None:
    copy_finding(source, target)
    target.policy, target.plan = source.policy, source.plan
