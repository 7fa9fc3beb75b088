from .errors import InputError as InputError
from .errors import NotApplicable as NotApplicable
from .recording import Recording as Recording

__version__: str
