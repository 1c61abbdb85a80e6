"""The live driver of the scheduler.

serve ─► web, routes ─► control.loop ─► control.controller ─► scheduler, store, executor
process   HTTP           thread, timer   all the logic; its clock is injected

The other folders each hold one subject's checks, orders and answers, which the routes call.
"""
