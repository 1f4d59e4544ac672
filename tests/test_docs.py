import re
import tomllib
from pathlib import Path

import pytest

from eddycast.training.options import TrainOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_on_plain_tensors_runs(capsys):
    exec(blocks("usage.md", "python")[1], {})
    assert capsys.readouterr().out.startswith("8 ")


def test_the_example_config_is_valid():
    options = TrainOptions.parse(tomllib.loads(blocks("usage.md", "toml")[0]))
    assert options.network.widths == (48, 96, 128)


def test_the_example_flow_runs():
    names = {}
    exec(blocks("flows.md", "python")[0], names)
    assert names["data"].width.shape == (16,)
    assert names["test"].ux.shape == (2, 8, 2, 64, 64)
