"""For MkDocs: the README is the front page, and the changes and examples are pages too, so that links work."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    for name, page in (("README.md", "index.md"), ("CHANGELOG.md", "CHANGELOG.md")):
        content = (_ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=content))
    for script in sorted(_ROOT.glob("examples/*.py")):
        content = f"# {script.name}\n\n```python\n{script.read_text('utf-8')}```\n"
        files.append(File.generated(config, f"examples/{script.stem}.md", content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    up = "../" * page.file.src_uri.count("/")
    return re.sub(r"\]\((?:\.\./)*examples/(\w+)\.py\)", rf"]({up}examples/\1.md)", markdown)
