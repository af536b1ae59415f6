"""Tables and other tools' files to evidence."""
