"""What the wheel takes from the rest of the repository: the pins, the notebooks and the pages."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface


class Extras(MetadataHookInterface):
    """The extras of pyproject.toml, and `pinned`: the first paragraph of constraints.txt."""

    def update(self, metadata):
        lines = Path(self.root, "constraints.txt").read_text().partition("\n\n")[0].splitlines()
        pins = [line for line in lines if not line.startswith("#")]
        metadata["optional-dependencies"] = self.config["extras"] | {"pinned": pins}


class Template(BuildHookInterface):
    """book/ and notebooks/, as monosem/template/. An editable install reads the checkout's."""

    def initialize(self, version, build_data):
        root = Path(self.root)
        files = [*root.glob("book/**/*"), *root.glob("notebooks/[0-9]*.ipynb")]
        for path in files if version != "editable" else ():
            name = path.relative_to(root).as_posix()
            if path.is_file() and self.build_config.include_path(name, explicit=True):
                build_data["force_include"][str(path)] = f"monosem/template/{name}"
