"""The sheet's columns and the config's keys, as strict models. Nothing heavy is imported here."""
