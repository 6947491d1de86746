"""A small CNN on the tumour's largest slice, with one channel for each image."""

from torch import Tensor, nn

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import LesionNetwork, fit_network, image_names, probability_of
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch


class SmallCNN(LesionNetwork):
    """Maps crops shaped (lesion, image, z, y, x) to one logit for each lesion."""

    def __init__(self, image_count: int, width: int) -> None:
        super().__init__()
        first_block = [nn.Conv2d(image_count, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)]
        second_block = [nn.Conv2d(width, 2 * width, 3, padding=1), nn.BatchNorm2d(2 * width), nn.ReLU()]
        self.features = nn.Sequential(*first_block, *second_block)
        self.classifier = nn.Linear(2 * width, 1)

    def forward(self, crops: Tensor) -> Tensor:
        slices = crops[:, :, 0]  # Each crop has only one slice.
        pooled_features = self.features(slices).mean(dim=(2, 3))
        return self.classifier(pooled_features)[:, 0]


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import largest_slice  # Only this step needs SimpleITK.

    return largest_slice(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    images = image_names(train.samples[0])
    seed_torch(context)
    model = SmallCNN(len(images), context.settings["width"])
    fit_network(model, images, train, context, context.settings["batch_size"])
    return {"images": images, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    images = weights["images"]
    model = from_weights(SmallCNN(len(images), context.settings["width"]), weights, context)
    return probability_of(model, images, context)
