"""The same as `limitflow.WhatIf`."""

from limitflow.study.what_if import WhatIf

__all__ = ["WhatIf"]
