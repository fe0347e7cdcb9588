"""The types that the other layers share: triggers and their options, events, attempts. No I/O."""
