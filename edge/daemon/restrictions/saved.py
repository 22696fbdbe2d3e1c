"""What the restrictions of an earlier run mean under the present site file."""

from edge.site.restrictions import DISPATCH, Restriction, RestrictionInput, tightest
from edge.site.site import Site
from edge.store import latches
from edge.store.database import StoreError
from edge.store.latches import Standing


def resume(table: RestrictionInput, saved: Standing | None, now_ms: int) -> Standing:
    """An input whose table has changed counts as never read, and so applies."""
    if saved and saved.meaning == table.meaning:
        return saved
    return Standing(table.strictest, now_ms, table.meaning)


def saved_restriction(site: Site) -> Restriction:
    """What a start would begin with. If the disk cannot tell, any source may have asked for its most."""
    try:
        saved = latches.load_restrictions(site.state_dir)
    except StoreError:
        return site.strictest_restriction
    standings = [resume(table, saved.get(name), 0) for name, table in site.restrictions.items()]
    standings += [saved[DISPATCH]] if DISPATCH in saved else []
    return tightest([standing.restriction for standing in standings])


def lack_of_meter(site: Site, restriction: Restriction) -> str | None:
    """Only the centre's restriction can outlast `[grid]`: the site file refuses an input's."""
    if site.grid or (restriction.max_export_kw, restriction.max_import_kw) == (None, None):
        return None
    return (
        "A dispatch centre's restriction stands, but the site file has no [grid] meter to hold it at; "
        "add one, or run `edge release --dispatch`."
    )
