"""The report: one HTML file with no scripts and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from sclapa_cli import __version__, progress
from sclapa_cli.report.blocks import Section, listed
from sclapa_cli.report.results import Results
from sclapa_cli.report.sections import (
    clusters,
    coclusters,
    contribution,
    markers,
    methods,
    reads,
    sites,
    usage,
)
from sclapa_cli.report.style import house_style

SECTIONS = (
    reads.section,
    sites.section,
    clusters.section,
    contribution.section,
    markers.section,
    usage.section,
    usage.condition_section,
    coclusters.section,
    methods.section,
)


def build_sections(results: Results) -> list[Section]:
    """The sections for which there are results."""
    sections = []
    with progress.task("Drawing the report", len(SECTIONS)) as advance, house_style():
        for build in SECTIONS:
            sections.append(build(results))
            advance()
    return [section for section in sections if section]


def render(results: Results, sections: list[Section]) -> str:
    environment = Environment(
        loader=PackageLoader("sclapa_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html").render(
        version=__version__,
        subject=_subject(results),
        sections=sections,
        findings=[*_gathered(sections, "findings"), *_gathered(sections, "checks")],
        cautions=_gathered(sections, "cautions"),
    )


def _gathered(sections: list[Section], kind: str) -> list[str]:
    return [sentence for section in sections for sentence in getattr(section, kind)]


def _subject(results: Results) -> str:
    samples = list(reads.reads_summary(results).get("samples", ()))
    if results.cells is not None and "sample" in results.cells:
        samples = list(results.cells["sample"].dropna().unique())
    return f"Sample{'s' * (len(samples) > 1)}: {listed(samples)}" if samples else ""
