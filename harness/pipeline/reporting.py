"""The last stage of a run. The results are saved by now, so a fault here costs only the report."""

import os
import traceback
from pathlib import Path

from harness.console import say
from harness.files import write_text
from harness.pipeline.associations import FeatureSets
from harness.report.folder import RunFolder

SWITCH = "MVI_ZOO_REPORT"


def finish(folder: RunFolder, fingerprint: str, features: FeatureSets, wanted: bool | None, logs: Path) -> Path | None:
    """Returns the page, if there is one. The features are tested either way, for a later run's report."""
    if wanted is None:
        wanted = os.environ.get(SWITCH, "").strip().lower() not in ("0", "no", "false", "off")
    try:
        folder.add_associations(fingerprint, features)
        return folder.draw_report() if wanted else None
    except Exception as error:
        write_text(logs / "report.txt", traceback.format_exc())
        say(f"The results are saved, but the report could not be drawn: {error!r} (log: {logs / 'report.txt'})", "red")
        return None
