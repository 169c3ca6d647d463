name: shapeprior
display_name: shapeprior
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: shapeprior.panel
      title: Outline and segment
      python_name: shapeprior.napari.panel:Panel
  widgets:
    - command: shapeprior.panel
      display_name: Outline and segment
