"""Any object with ``predict``, or any function of a batch, as a model."""

from riskcert.adapters.adapted import Adapted, adapt
from riskcert.adapters.adapter import adapter_for
from riskcert.adapters.wrapper import CertifiedModel, wrap

__all__ = ["Adapted", "CertifiedModel", "adapt", "adapter_for", "wrap"]
