"""From frames to tracked people: where to run the networks, and who is who."""
