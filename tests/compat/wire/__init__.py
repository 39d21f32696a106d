"""A minimal Kafka client that sends exactly the bytes a test asks for, valid or not."""
