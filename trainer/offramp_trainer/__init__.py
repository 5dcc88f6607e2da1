"""Trains offloading policies with PyTorch, and exports them to ONNX.

`training.Training` is the loop that every algorithm shares: update, validate, keep the best actor. It drives a
`learner.Learner`, of which there are three: `off_policy` (DCOM and its ablations), `ppo` and `coop`. A training's whole
state goes into a `checkpoint`, from which `export` writes the best actor. `cell` trains the single cell's actors.

Only the `settings` modules can be imported without PyTorch.
"""
