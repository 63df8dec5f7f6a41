"""Works out what a call would destroy and what can be made again, for both the gate and checkpoints."""
