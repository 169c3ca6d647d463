"""A graded scan as a Matplotlib figure."""

from matplotlib import pyplot
from matplotlib.figure import Figure

from shapeprior.carcass.grade import Grade
from shapeprior.report.grading import curves, tissue_histogram
from shapeprior.report.grading_pictures import shown_slices, side_by_side, slice_pictures
from shapeprior.report.labels import colour


def plot_grade(grade: Grade, title: str) -> Figure:
    """A few slices with the cuts, above the measures along the scan and the tissue histogram."""
    along = curves(grade.slices)
    layout = [["slices"] * (len(along) + 1), [*along, "histogram"]]
    figure, panels = pyplot.subplot_mosaic(layout, figsize=(13, 6.5), layout="constrained")  # type: ignore[arg-type]
    figure.suptitle(title, parse_math=False, wrap=True)
    panels["slices"].imshow(side_by_side(slice_pictures(grade, shown_slices(grade))))
    panels["slices"].set_axis_off()
    for label, series in along.items():
        for index, (name, values) in enumerate(series.items()):
            panels[label].plot(grade.piece.positions, values, color=colour(index), label=name)
        panels[label].set(xlabel="z (mm)", ylabel=label)
        panels[label].legend(
            frameon=False,
            ncols=4,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            handlelength=1,
            columnspacing=1,
        )
    edges, shares = tissue_histogram(grade)
    panels["histogram"].stairs(shares, edges, fill=True)
    panels["histogram"].set(xlabel="HU", ylabel="soft tissue (%)")
    return figure
