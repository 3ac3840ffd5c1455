"""Creates, stores and explains plans, and manages the labels and holds that constrain them."""
