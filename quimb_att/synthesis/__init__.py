"""What a synthetic table needs beyond a model: rules, placeholders and a report."""

from .report import Report
from .rules import AtLeast, Fixed, FixedValue, Rule, Sum

__all__ = ["AtLeast", "Fixed", "FixedValue", "Report", "Rule", "Sum"]
