"""The parts of the race: a scripted model, the agents, and the work that they are given."""
