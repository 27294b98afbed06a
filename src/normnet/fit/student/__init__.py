"""The student: one sparse network that learns the teacher's scores, and is pruned step by step."""
