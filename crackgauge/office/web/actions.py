"""The JSON bodies of the review's actions. Coordinates are (right_m, survey chainage)."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from crackgauge.office.web.query import MAX_NUMBER
from crackgauge_core.errors import SetupError
from edge.store.road_image import RoadWindow

MAX_POINT_COUNT = 500

Number = Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Point = tuple[Number, Number]
CrackPath = tuple[str, str, int]  # (survey id, edition, row id)


class Decide(BaseModel):
    action: Literal["decide"]
    crack: CrackPath
    verdict: str
    reason: str | None = None
    type: str | None = None


class Add(BaseModel):
    action: Literal["add"]
    survey: str
    points: Annotated[list[Point], Field(min_length=2, max_length=MAX_POINT_COUNT)]
    width_mm: Number


class _BoxAction(BaseModel):
    points: tuple[Point, Point]  # Opposite corners.

    @property
    def box(self) -> RoadWindow:
        right_m, chainage_m = zip(*self.points, strict=True)
        return RoadWindow(min(chainage_m), max(chainage_m), min(right_m), max(right_m))


class Split(_BoxAction):
    action: Literal["split"]
    crack: CrackPath


class Reject(_BoxAction):
    action: Literal["reject"]
    survey: str
    reason: str


class Undo(BaseModel):
    action: Literal["undo"]


ActionRequest = Decide | Add | Split | Reject | Undo


def parse_action(body: object) -> ActionRequest:
    try:
        return _ADAPTER.validate_python(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise SetupError(
            f"invalid {'.'.join(map(str, first_error['loc'])) or 'action'}: {first_error['msg']}"
        ) from None


_ADAPTER: TypeAdapter[ActionRequest] = TypeAdapter(Annotated[ActionRequest, Field(discriminator="action")])
