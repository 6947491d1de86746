"""Fine-tunes an ImageNet ResNet for each image, on the largest slice of the tumour."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import fit_network, image_names, probability_of
from zoo.common.networks import from_weights, read_pretrained, to_weights
from zoo.common.training import seed_torch

from .network import SliceResNet


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import largest_slice  # Only this step needs SimpleITK.

    return largest_slice(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    images = image_names(train.samples[0])
    seed_torch(context)
    model = SliceResNet(len(images), settings["stages"])
    model.load_imagenet(read_pretrained(context, "resnet18"))
    # On a processor, half precision is safe only if the last stage's maps still have 2×2 pixels.
    model.half_on_cpu = settings["size"] >= 2 ** (settings["stages"] + 2)
    fit_network(model, images, train, context, settings["batch_size"])
    return {"images": images, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    images = weights["images"]
    model = from_weights(SliceResNet(len(images), context.settings["stages"]), weights, context)
    return probability_of(model, images, context)
