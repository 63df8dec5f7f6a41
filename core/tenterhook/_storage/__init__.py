"""What is kept between events: state, trust, and the files that hold them."""
