"""What a benchmark author sees: registration, arguments, State and the barrier."""
