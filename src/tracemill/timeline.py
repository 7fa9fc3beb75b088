"""`timeline`, under the module name that programs import it by."""

from tracemill.core.events import timeline as timeline
