"""Templates that format a training run as each library logs it, for the tests and the fuzzer."""

import json

import pandas as pd

KERAS_PROGRESS_BAR = "\x1b[1m{}/4\x1b[0m \x1b[32m━━━━━━━━━━\x1b[0m \x1b[1m0s\x1b[0m 3ms/step - loss: {}"
# The console output of one `step` with the losses `train` and `val`, by format name.
CONSOLE_TEMPLATES = {
    "plain": "epoch {step} loss {train} val_loss {val}\n",
    "commas": "Epoch [{step}/99], Train Loss: {train}, Val Loss: {val}, Time: 3.2s\n",
    "equals": "2024-05-01 12:00:03,120 - INFO - epoch={step} train_loss={train} valid_loss={val}\n",
    "pipe-separated": "Epoch: {step:02} | Time: 0m 12s\n"
    "\tTrain Loss: {train} | Acc: 81.2%\n\t Val. Loss: {val} | Acc: 8%\n",
    "split prefixes": "Epoch {step}/99\n----------\n"
    "train Loss: {train} Acc: 0.7\nval Loss: {val} Acc: 0.6\n\n",
    "inline split headings": "Epoch {step}: Train: acc 0.5, loss {train} | Validation: acc 0.4, loss {val}\n",
    "split heading line": "Epoch {step}\n------\nloss: {train}  [64/600]\n"
    "Test Error: \n Acc: 6.1%, loss: {val} \n\n",
    "brackets": "Epoch {step} -> loss (train) = {train}, loss (val) = {val}\n",
    "slashes": "Epoch {step} train/val loss: {train}/{val}\n",
    "mmengine": "06/05 20:09:41 - INFO - Epoch(train)  [{step}][5/6]  lr: 1e-3  loss: {train}\n"
    "06/05 20:09:42 - INFO - Epoch(val) [{step}][1/1]    loss: {val}  time: 1.5\n",
    "footer": "train loss: {train}\nval loss: {val}\nFinished epoch {step}\n",
    "tensors": "step {step}: loss tensor({train}, grad_fn=<MseLossBackward0>) val loss np.float64({val})\n",
    "keras": "Epoch {step}/99\n"
    "4/4 - 0s - 3ms/step - loss: {train} - val_loss: {val} - learning_rate: 0.0010\n",
    "keras 2": "Epoch {step}/99\n4/4 [======] - 1s 2ms/step - loss: {train} - val_loss: {val}\n"
    "\nEpoch {step:05}: val_loss improved from 0.9 to 0.1, saving model to best.h5\n",
    "keras bar": "Epoch {step}/99\n\r"
    + KERAS_PROGRESS_BAR.format(1, 9.5)
    + "\b\b\b\r"
    + KERAS_PROGRESS_BAR.format(4, "{train}")
    + " - val_loss: {val}\n",
    "tqdm": "\r 10%|█  | {step}/99 [00:01<00:09, 9.1it/s, loss=7, val_loss=7]"
    "\r 10%|█  | {step}/99 [00:01<00:09, 9.2it/s, loss={train}, val_loss={val}]",
    "lightning": "\rEpoch {step}:   0%|  | 0/8 [00:00<?, ?it/s, v_num=0, val_loss=7, train_loss=7]"
    "\rEpoch {step}: 100%|██| 8/8 [00:00<00:00, 3.10it/s, v_num=0, val_loss={val}, train_loss={train}]",
    "trainer": "{{'loss': {train}, 'grad_norm': 1.5, 'learning_rate': 5e-05, 'epoch': {step}.0}}\n"
    "{{'eval_loss': '{val}', 'eval_runtime': '0.5', 'eval_steps_per_second': '9', 'epoch': '{step}'}}\n",
    "nanogpt": "step {step}: train loss {train}, val loss {val}\n"
    "iter {step}: loss 3.3, time 31.20ms, mfu -100.00%\n",
    "build-nanogpt": "{step} val {val}\n{step} hella 0.25\n{step} train {train}\n",
    "xgboost": "[{step}]\tvalidation_0-rmse:{train}\tvalidation_1-rmse:{val}\n",
    "xgb.cv": "[{step}]\ttrain-rmse:{train}+0.01\ttest-rmse:{val}+0.02\n",
    "lightgbm": "[LightGBM] [Warning] No further splits, best gain: -inf\n"
    "[{step}]\ttraining's l2: {train}\tvalid_1's l2: {val}\n",
    "lgb.cv": "[{step}]\tcv_agg's train l2: {train} + 0.01\tcv_agg's valid l2: {val} + 0.02\n",
    "catboost": "{step}:\tlearn: {train}\ttest: {val}\tbest: 0.1 (3)\ttotal: 55.2ms\tremaining: 1m 3s\n",
}
# The header and the rows of one step, by format name.
TABLE_TEMPLATES = {
    "keras csv": ("epoch,loss,val_loss\n", "{step},{train},{val}\n"),
    "lightning csv": ("epoch,step,train_loss,val_loss\n", "{step},{step}9,,{val}\n{step},{step}9,{train},\n"),
    "ultralytics": ("  epoch,  train/loss,  val/loss,  lr/pg0\n", "  {step},  {train},  {val},  0.1\n"),
    "long": ("epoch,split,loss\n", "{step},train,{train}\n{step},val,{val}\n"),
    "dataset column": ("epoch\tdataset\tloss\n", "{step}\ttraining\t{train}\n{step}\tvalidation\t{val}\n"),
    "run column": ("run,tag,step,value\n", "train,loss,{step},{train}\nvalidation,loss,{step},{val}\n"),
    "wandb": (
        "_step,train/global_step,train/loss,eval/loss\n",
        "{step}0,{step},{train},\n{step}1,{step},,{val}\n",
    ),
    "skorch": (
        "  epoch    train_loss    valid_loss     dur\n-------  ----  ----  ---\n",
        "  {step}   \x1b[36m{train}\x1b[0m   {val}  0.01\n",
    ),
    "markdown": (
        "| Epoch | Training Loss | Validation Loss |\n|:---:|:---:|:---:|\n",
        "| {step} | {train} | {val} |\n",
    ),
    "json lines": ("", '{{"step": {step}, "loss": {train}, "eval": {{"loss": {val}}}}}\n'),
    "llama-factory": (
        "",
        '{{"current_steps": {step}, "total_steps": 99, "loss": {train}, "elapsed_time": "0:01"}}\n'
        '{{"current_steps": {step}, "total_steps": 99, "loss": null, "eval_loss": {val}}}\n',
    ),
}
JSON_ORIENTS = ("columns", "index", "records", "split", "table")
LOG_FORMATS = (*CONSOLE_TEMPLATES, *TABLE_TEMPLATES, *JSON_ORIENTS, "trainer state")


def format_log(log_format, steps, train, validation):
    """Return the text of a log of the losses `train` and `validation`, in one of `LOG_FORMATS`."""
    rows = [
        {"step": int(step), "train": float(loss), "val": float(val_loss)}
        for step, loss, val_loss in zip(steps, train, validation, strict=True)
    ]
    if log_format in JSON_ORIENTS:
        frame = pd.DataFrame({"loss": train, "val_loss": validation}, pd.Index(steps))
        frame = frame.reset_index(names="epoch") if log_format in ("records", "split", "table") else frame
        return frame.to_json(orient=log_format, double_precision=15)
    if log_format == "trainer state":
        pairs = (
            ({"step": row["step"], "loss": row["train"]}, {"step": row["step"], "eval_loss": row["val"]})
            for row in rows
        )
        return json.dumps({"log_history": [entry for pair in pairs for entry in pair]}, indent=1)
    header, template = TABLE_TEMPLATES.get(log_format) or ("", CONSOLE_TEMPLATES[log_format])
    return header + "".join(template.format(**row) for row in rows)
