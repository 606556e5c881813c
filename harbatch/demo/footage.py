"""The demo's videos, from the BSD-licensed wheels of Sports2D and Pose2Sim."""

from harbatch.downloads import Download, Wheel

PARK = Download(
    "park.mp4",
    "d9a66417185647b112304b57093f0c180f37a768e6a14daca75ca541f3b78039",
    Wheel("sports2d==0.8.34"),
    "Sports2D/Demo/demo.mp4",
)
LAB = [
    Download(
        f"lab_{camera}.mp4",
        sha256,
        Wheel("pose2sim==0.10.49"),
        f"Demo_MultiPerson/videos/cam0{camera}.mp4",
    )
    for camera, sha256 in {
        1: "543cee6a4c2c2b52dc9eac9137ee63d14f1f84e706a9a7264769edcb11e5ea53",
        2: "8895092a7cf26359205a427b7ac2f4a935c2e0bd36d9b7a5140cb33faa468a6b",
        3: "d3daf48cdf9f5603868ddb99166ddaf9b12279e7ce968922926560d5fd3f0c99",
    }.items()
]
