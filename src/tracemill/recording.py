"""`Recording`, under the module name that programs import it by."""

from tracemill.core.recording import Recording as Recording
