"""A Hugging Face Trainer on a tiny model, with batches padded to their longest sequence."""

import argparse

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--out")
args = parser.parse_args()
transformers.set_seed(args.seed)
data = [{"input_ids": torch.arange(2 + n % 13) + 1, "labels": n % 2} for n in range(64)]
held = [row | {"input_ids": row["input_ids"].flip(0)} for row in data[:16]]


def pad(rows):
    tokens = pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    labels = torch.tensor([row["labels"] for row in rows])
    return transformers.BatchEncoding(
        {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "labels": labels}
    )


config = transformers.BertConfig(
    vocab_size=16,
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=16,
    hidden_dropout_prob=args.dropout,
    attention_probs_dropout_prob=args.dropout,
)
settings = transformers.TrainingArguments(
    args.out,
    seed=args.seed,
    num_train_epochs=3,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    eval_strategy="epoch",
    use_cpu=True,
    report_to=[],
    disable_tqdm=True,
)
model = transformers.BertForSequenceClassification(config)
trainer = transformers.Trainer(model, settings, pad, data, held)
trainer.train()
print(f"val loss {trainer.evaluate()['eval_loss']:.6f}")
