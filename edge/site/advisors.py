"""The `[advisors]` table. Without it a site keeps no history, and refuses strategies and models."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from edge.site.section import Contradiction, Section

RULES, MODEL = "rules", "model"


class Advisors(Section):
    backends: Annotated[list[str], Field(max_length=4)] = Field(default_factory=list)  # beside the rules
    prefer: str | None = None
    every_s: Annotated[float, Field(ge=1, le=900)] = 300.0
    deadline_s: Annotated[float, Field(ge=0.1, le=10)] = 2.0
    shadow_days: Annotated[int, Field(ge=1, le=28)] = 7

    @model_validator(mode="after")
    def _prefers_one_that_it_has(self) -> Self:
        self.backends = [name for name in dict.fromkeys(self.backends) if name != RULES]
        if self.prefer not in (None, RULES, *self.backends):
            raise Contradiction("prefer", f'is neither "{RULES}" nor among backends; add it there')
        return self
