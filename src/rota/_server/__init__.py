"""The live driver of the scheduler.

serve ─► app, routes ─► control_loop ─► controller ─► scheduler, store, executor
process   HTTP           thread, timer   all the logic; its clock is injected
"""
