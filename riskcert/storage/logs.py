"""Reading a saved log destination, of any version."""

from collections.abc import Mapping
from typing import Any

from riskcert.storage.loader import opened


def sink_settings(state: Mapping[str, Any]) -> dict[str, Any]:
    """A destination's settings, by today's names.

    Parameters
    ----------
    state
        Sealed data or, from version 1, the attributes of a pickled sink.

    Returns
    -------
    dict

    Examples
    --------
    >>> sink_settings({"_function": print})
    {'function': <built-in function print>}
    """
    match state:
        case {"_function": function}:
            return {"function": function}
        case {"_logger": logger}:
            return {"logger": logger}
        case {"_run_id": run_id, "_uri": uri}:
            return {"run_id": run_id, "tracking_uri": uri, "prefix": "", "timeout": 10.0}
        case {"_recipe": (kind, folder)}:
            return {"writer_class": kind, "folder": folder, "prefix": "", "timeout": 10.0}
    with opened("log", state) as saved:
        return dict(saved["settings"])
