"""Put Vega into the package as it is built.

vl-convert supplies it, in the version that draws the site's first frames. But vl-convert is 84 MB
and does not run in a browser, so only the build of the package and of the book depend on it.
"""

from pathlib import Path
from typing import Any

import vl_convert
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VEGA = "pkteach/explorers/static/vega.js"


class VegaHook(BuildHookInterface):  # type: ignore[misc]  # hatchling is a build dependency only
    """Writes into the source tree, where an editable install finds the file too."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Write the Vega bundle, and add it to the wheel."""
        script = vl_convert.javascript_bundle("globalThis.vegaEmbed = vegaEmbed;")
        Path(self.root, VEGA).write_bytes(script.encode())
        build_data["artifacts"].append(VEGA)
