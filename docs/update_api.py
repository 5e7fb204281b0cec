"""Regenerate the reference at the end of api.md from the docstrings: `uv run python docs/update_api.py`."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import uraft_jax

PAGE = Path(__file__).with_name("api.md")
MARKER = "<!-- Generated from the docstrings by update_api.py. -->\n"
OTHER_NAMES = {
    "analysis.flags": ["Flag"],
    "analysis.plot": ["draw_field"],
    "analysis.evaluation.cases": ["open_source", "cases"],
    "analysis.evaluation.methods": ["model_method"],
    "analysis.evaluation.report": ["evaluate"],
    "io.results": ["read_result", "write_result"],
    "tasks": ["load_config"],
    "training.loop": ["train"],
    "training.state": ["TrainState", "initial_state"],
    "training.step": ["train_step"],
    "training.task": ["Task", "RunConfig"],
    "data.pairs": ["Pair"],
    "data.stored": ["StoredPairs"],
    "data.physical.scene": ["PhysicalFlow", "Scene"],
    "losses.halfway": ["HalfwayObjective"],
    "losses.penalties": ["masked_mean"],
    "models.pretrained": ["load_network"],
    "ops.anchor": ["convert_anchor"],
    "contracts": ["Batch", "Predict", "Iterate", "Prediction", "Score"],
}


def format_signature(function: Any) -> str:
    """Format the parameters of `function` with their defaults and without annotations."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def format_function(name: str, function: Any) -> str:
    """Convert a docstring with Args, Returns and Raises to a Markdown section."""
    text = inspect.getdoc(function) or ""
    text = re.sub(r"\n {8}", " ", text)
    text = re.sub(r"^ {4}([\w*]+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^Args:\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^(Returns|Raises):\n(?: {4}|- )", r"**\1** ", text, flags=re.MULTILINE)
    return f"### {name}\n\n`{name}{format_signature(function)}`\n\n{text.replace('\n    ', '\n')}\n"


def render_page() -> str:
    """Return the page with its generated part replaced."""
    functions = {name: getattr(uraft_jax, name) for name in uraft_jax.__all__ if name[0].islower()}
    functions["estimator.apply"] = uraft_jax.load_estimator().apply.__call__
    sections = [format_function(name, functions[name]) for name in sorted(functions)]
    rows = ["## Other modules\n", "| In `uraft_jax.` | Summary |", "|---|---|"]
    for module, names in OTHER_NAMES.items():
        for name in names:
            summary = resolve_name(f"uraft_jax.{module}:{name}").__doc__.strip().partition("\n\n")[0]
            rows.append(f"| `{module}.{name}` | {' '.join(summary.split())} |")
    return "\n".join([PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER, *sections, *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
