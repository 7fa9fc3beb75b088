"""The `quality` step: which channels and which time count, decided once on the raw samples."""
