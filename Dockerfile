# The image for "gpufleet serve" and "gpufleet snapshot --agent". Build it for every architecture that the nodes have:
#
#   docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE --push .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /gpufleet ./cmd/gpufleet

FROM scratch
COPY --from=build /gpufleet /gpufleet
USER 65532:65532
ENTRYPOINT ["/gpufleet"]
