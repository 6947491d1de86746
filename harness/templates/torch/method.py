"""A small CNN on the tumour's largest slice, with one channel an image."""

from torch import Tensor, nn

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import LesionNetwork, fit_network, image_names, probability_of
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch


class Network(LesionNetwork):
    def __init__(self, images: int, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(images, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(width, 2 * width, 3, padding=1), nn.BatchNorm2d(2 * width), nn.ReLU()),
        )
        self.classifier = nn.Linear(2 * width, 1)

    def forward(self, crops: Tensor) -> Tensor:
        """From (lesion, image, z, y, x) to one logit a lesion."""
        return self.classifier(self.features(crops[:, :, 0]).mean(dim=(2, 3)))[:, 0]


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import largest_slice  # Only this step needs SimpleITK.

    return largest_slice(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    names = image_names(train.samples[0])
    seed_torch(context)
    model = Network(len(names), context.settings["width"])
    fit_network(model, names, train, context, context.settings["batch_size"])
    return {"images": names, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    model = Network(len(weights["images"]), context.settings["width"])
    return probability_of(from_weights(model, weights, context), weights["images"], context)
