"""The model: variance components, designs, mean curves and simulation."""
