from monolift.main import main

main()
