"""One module for each wire format, and one for its streams. A vendor's quirk belongs in a profile."""
