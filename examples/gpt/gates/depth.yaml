study: depth
hypothesis: Three layers beat one wider layer with as many parameters, each at its best rate.
include: ../arms/script.yaml

arms:
  deep: {config: {layers: 3, width: 44}}
  wide:
    config: {layers: 1}
    role: control
    match: {parameters: deep, by: width, within: [44, 128], multiple: 2}
tune: {grid: {lr: [2.5e-3, 5e-3, 1e-2, 2e-2, 4e-2]}, min: val_loss}
gates:
  depth-helps: {require: deep.test_loss < wide.test_loss, worthwhile: 0.02}
