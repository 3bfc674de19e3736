"""The parameters, inputs and outputs of active learning."""

from __future__ import annotations

from dataclasses import dataclass

from ...parameters import limits
from ...parameters.common import SeedParameters
from ...parameters.group import RunSummary
from ...parameters.option import define_parameter


@dataclass(frozen=True, kw_only=True)
class QueryParameters(SeedParameters):
    """The batch of pixels that is suggested for labelling."""

    place_count: int = define_parameter(
        default=20,
        label="Number of suggested training points",
        help="The batch size of active learning. Several small batches are more informative than "
        "one large batch, because each new label changes the classifier's uncertainty.",
        minimum=1,
        maximum=limits.MAX_QUERY_POINTS,
        public_name="count",
    )

    def get_unused_names(self, run: RunSummary) -> set[str]:
        unused_names = super().get_unused_names(run)
        if "places" not in run.output_names:
            unused_names.add("place_count")
        return unused_names
