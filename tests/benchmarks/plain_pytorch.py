"""The script that one would write without soundfold: eager PyTorch, and a DataLoader over cached spectrograms."""

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, Subset

GPU_LOADER = {
    "num_workers": 4,
    "pin_memory": True,
    "persistent_workers": True,
    "multiprocessing_context": "fork",
}


class Cached(Dataset):
    def __init__(self, path, labels):
        self.spectrograms, self.labels = np.load(path, mmap_mode="r"), torch.as_tensor(labels).float()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return torch.tensor(self.spectrograms[row]), self.labels[row]


class Script:
    def __init__(self, model, dataset, batch, device="cpu", bfloat16=False):
        torch.backends.cudnn.benchmark = True
        self.model, self.dataset, self.batch, self.device = model.to(device), dataset, batch, device
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=bfloat16)
        self.loaders = {}

    def train(self, rows):
        self.model.train()
        for inputs, labels in self._batches(rows):
            self.optimizer.zero_grad()
            with self.autocast:
                logits = self.model(inputs).logits
            functional.binary_cross_entropy_with_logits(logits, labels).backward()
            self.optimizer.step()

    @torch.no_grad()
    def score(self, rows):
        self.model.eval()
        with self.autocast:
            return torch.cat([self.model(inputs).logits for inputs, _ in self._batches(rows)]).sigmoid().cpu()

    def _batches(self, rows):
        # Loader processes would only take cores from a model that runs on the CPU.
        options = GPU_LOADER if self.device == "cuda" else {}
        loader = DataLoader(Subset(self.dataset, rows), self.batch, **options)
        for inputs, labels in self.loaders.setdefault(tuple(rows), loader):
            yield inputs.to(self.device, non_blocking=True), labels.to(self.device, non_blocking=True)
