from pydantic import BaseModel, Field


class Booking(BaseModel):
    name: str | None = Field(description="The guest's name")
    people: int | None = Field(description="How many are coming")
    time: str | None = Field(description="As HH:MM, on the 24-hour clock")
