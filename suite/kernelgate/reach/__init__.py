"""Works out which suite files an edit can reach, for `compare --changed`."""
