"""A Lightning Trainer, with a sanity check, validation and a checkpoint."""

import argparse

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--dropout", type=float, default=0.0)
parser.add_argument("--out")
args = parser.parse_args()
lightning.seed_everything(args.seed)
x = torch.randn(256, 10, generator=torch.Generator().manual_seed(0))
data, held = (TensorDataset(half, (half[:, 0] > 0).long()) for half in x.chunk(2))


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Dropout(args.dropout))
        self.head = nn.Linear(16, 2)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.head(self.body(batch[0])), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch))

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.01)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]


trainer = lightning.Trainer(
    max_epochs=3, accelerator="cpu", default_root_dir=args.out, enable_progress_bar=False
)
trainer.fit(Classifier(), DataLoader(data, 16, shuffle=True), DataLoader(held, 64))
print(f"val loss {trainer.callback_metrics['loss']:.6f}")
