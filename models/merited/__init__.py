"""MERITED: instance-based learning (IBL) controls how long an energy transformer thinks.

`questions` and `steps` do the costly work once: they draw the questions, train an energy head over
a frozen language model, and save one ten-step trajectory a question. `arms` holds the policies and
their controls, which choose a depth on those trajectories and need no torch.
"""
