"""The modes that train one network on the real targets: a given alpha, "noise" and "theory"."""
