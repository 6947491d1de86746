# Adds one Python environment to BASE. `python -m harness build` uses this twice: for the shared
# libraries, and then, on top of that image, for each entry with a requirements.txt of its own.
# No project code goes in: jobs get it as a read-only mount.
ARG BASE

FROM $BASE AS build
ARG BUILD
LABEL mvi-zoo.build=$BUILD
ARG TARGET
COPY . /build
RUN python3 /build/install.py $TARGET

# A second stage, so that the wheels stay out of the image.
FROM $BASE
ARG TARGET
COPY --from=build $TARGET $TARGET
