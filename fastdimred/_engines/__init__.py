"""The engine floor: each engine holds one subset, scores moves and applies one."""
