"""Host orchestration of the device program: a pair, a batch, a recording and an ensemble."""
